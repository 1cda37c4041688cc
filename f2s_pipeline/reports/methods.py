"""A methods paragraph, from the sidecars of what really ran."""

from f2s_pipeline.io.outputs import BoldResult, DiffusionResult, PersonResults, Result
from f2s_pipeline.naming import AAL90

_REFERENCES = {
    "Behzadi et al., 2007": "NeuroImage 37, 90–101",
    "DiffGAN-F2S, 2023": "arXiv:2309.16205",
    "Fonov et al., 2011": "NeuroImage 54, 313–327",
    "Garyfallidis et al., 2014": "Frontiers in Neuroinformatics 8, 8",
    "Gorgolewski et al., 2011": "Frontiers in Neuroinformatics 5, 13",
    "Tournier et al., 2007": "NeuroImage 35, 1459–1472",
    "Tzourio-Mazoyer et al., 2002": "NeuroImage 15, 273–289",
}
_REGRESSORS = {
    ("trans_", "rot_"): "{} motion terms",
    ("white_matter", "csf"): "{} white-matter and CSF terms",
    ("a_comp_cor",): "{} anatomical CompCor components (Behzadi et al., 2007)",
    ("global_signal",): "the global signal",
    ("cosine",): "{} cosine drifts",
}
_CENSORING = {
    "non_steady_state": "dummy scans",
    "framewise_displacement": "volumes with a framewise displacement over 0.5 mm",
    "std_dvars": "volumes with a standardised DVARS over 1.5",
}


def describe_methods(person: PersonResults) -> tuple[str, list[str]]:
    """The paragraph, with what runs share said once; and the works that it cites."""
    abouts = [run.denoising for run in person.bold] + [scan.tracking for scan in person.diffusion]
    regions = f"the {len(person.regions)} regions of the atlas {person.atlas}"
    if person.atlas == AAL90:
        regions = "the 90 cerebral regions of the AAL atlas (Tzourio-Mazoyer et al., 2002)"
    sentences = [
        f"The data were processed with {abouts[0]['Software']}, on Nipype (Gorgolewski et al., "
        f"2011), with {regions}."
    ]
    for step in (_placing, _denoising, _predicting):
        sentences += [sentence for run in person.bold for sentence in step(run)]
    sentences += [sentence for scan in person.diffusion for sentence in _tracking(scan)]
    text = " ".join(dict.fromkeys(sentences))
    return text, [f"{work}: {place}." for work, place in _REFERENCES.items() if work in text]


def _registering(result: Result, scan: str) -> str:
    if not result.registration:
        return f"The atlas was applied by world coordinates to the {scan} in MNI152 space."
    template, route = result.registration["Template"], result.registration["Route"]
    route = route.replace("SyN", "DIPY's SyN (Garyfallidis et al., 2014)")
    return f"The {scan} was registered to the {template} template (Fonov et al., 2011): {route}."


def _placing(run: BoldResult) -> list[str]:
    raw = "The fMRI was realigned rigidly, with no correction of slice timing or distortion."
    echoes = sum("_echo-" in source for source in run.denoising["Sources"]) > 1
    combined = ["Its echoes were combined in a weighted mean."] * echoes
    return [raw] * bool(run.registration) + combined + [_registering(run, "fMRI")]


def _denoising(run: BoldResult) -> list[str]:
    about = run.denoising
    if not about["Confounds"]:
        return ["The regions' mean series were not denoised."]
    counts = {
        words: sum(name.startswith(starts) for name in about["Confounds"])
        for starts, words in _REGRESSORS.items()
    }
    removed = _list([words.format(count) for words, count in counts.items() if count])
    origin = ", all taken from the image" * about["ConfoundsSource"].startswith("the image")
    sentences = [f"From the regions' mean series were regressed {removed}{origin}."]
    if rules := [
        words
        for start, words in _CENSORING.items()
        if any(name.startswith(start) for name in about["CensoredBy"])
    ]:
        stretches = ["stretches of under five volumes between those"] * (
            "std_dvars" in about["CensoredBy"]
        )
        sentences.append(f"Before that, {_list(rules + stretches)} were dropped.")
    return sentences


def _predicting(run: BoldResult) -> list[str]:
    if not run.prediction:
        return []
    about, model = run.prediction, run.prediction["Model"]
    gan, weight = "a denoising diffusion GAN (DiffGAN-F2S, 2023)", model["NetworkWeight"]
    anchor = "a closed-form regression on their connectivity"
    method = f"{anchor}, corrected at a weight of {weight:.2f} by {gan}"
    if model["Preset"] == "paper":
        method = gan
    elif not weight:
        method = f"{anchor}; samples around it were drawn with {gan}"
    scores = model["HeldOutScores"]
    r, mean_r = (scores[name]["r"]["value"] for name in ("model", "group_mean"))
    sentences = [
        f"The expected structural connectome was predicted from the series by {method}.",
        f"The model was trained on {model['TrainingPeople']} people (checksum "
        f"{about['ModelSHA256'][:12]}).",
        f"On held-out people the model reached r = {r:.3f}, and their group mean r = {mean_r:.3f}.",
    ]
    fallback = "Where a run was unlike the training data, its estimate was shrunk toward that mean."
    if model["Caveat"]:
        sentences.append(
            "That model gives a population estimate, whose accuracy for individuals is not "
            "validated."
        )
    return sentences + [fallback] * (about["IndividualWeight"] < 1)


def _tracking(scan: DiffusionResult) -> list[str]:
    about = scan.tracking
    raw = "The DWI was realigned rigidly, with no correction of eddy currents or distortion."
    model = "diffusion tensors"
    if about["TrackingMethod"] == "probabilistic":
        model = "constrained spherical deconvolution (Tournier et al., 2007)"
    shortest, longest = about["LengthRange"]
    steps = [raw] * ("LargestHeadMotion" in about) + ["A session's DWI runs were joined."] * (
        len(scan.runs) > 1
    )
    return [
        *steps,
        _registering(scan, "DWI"),
        f"With DIPY (Garyfallidis et al., 2014), {about['Streamlines']:,} streamlines of "
        f"{shortest:g} to {longest:g} mm were traced by {about['TrackingMethod']} tracking on "
        f"{model}, and each end was assigned to the nearest region within "
        f"{about['SearchRadius']:g} mm.",
    ]


def _list(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))
