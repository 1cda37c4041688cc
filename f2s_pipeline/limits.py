"""What f2s refuses as too large or too little. docs/usage.md lists these."""

MAX_VOXELS = 2**25  # per volume; a 0.7 mm MNI grid has 21 million
MAX_ANATOMICAL_VOXELS = 2**27  # a T1w of 512 voxels a side
MAX_REPETITION_TIME = 30  # seconds; more is a mistake for milliseconds
MAX_VOLUMES = 50_000
MAX_REGIONS = 500
MAX_ATLAS_REGIONS = 2000  # for series, FC and tractography
MAX_TABLE_BYTES = 256 * 2**20
MAX_TABLE_CELLS = 2**25  # 30,000 volumes of 1,100 regions

MIN_REGIONS = 5
MIN_COVERAGE = 0.5  # of a region's voxels, and of an atlas's regions
MIN_SECONDS = 60
MIN_DEGREES_OF_FREEDOM = 10
MIN_PEOPLE = 6  # unrelated people, to train

MAX_DIFFUSION_VALUES = 2**31  # voxels × volumes of a run, which is held in memory
MIN_ASSIGNED = 0.02  # the share of streamlines that must join two regions
MIN_TENSOR_DIRECTIONS = 6
MIN_CSD_DIRECTIONS = 15  # the coefficients of the order-4 fit that deconvolution starts from
MIN_TO_IDENTIFY = 8  # people in a fold, for individual r, top-1 and rank
