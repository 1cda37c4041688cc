"""The anchor: a closed-form estimate of how a person's connectome departs from the cohort's mean.

A "shift" is that departure in square-root shares. A region's "neighbours" are those that a strong
tract joins it to in the cohort's mean connectome.
"""
