"""What people and their tools call the columns of a label file."""

import re

_PICTURE = "(image|img|file|photo|picture|pic|scan)"
_IMAGE = re.compile(
    rf"{_PICTURE}s?(file)?(name|path|id|file|url|uri|index|idx)?s?|(rel|relative|full)?paths?"
    r"|fname|name|url|uri|id|idcode|uuid"
)
_LABEL = re.compile(
    r"(label|class|category|diagnosis|target|choice|species|breed|tag)(name|id|idx|index)?s?"
    r"|classes|categories|classification|dx|y|groundtruth|gt|truelabel|classlabel|finelabel"
)
_GROUP = re.compile(
    r"(patient|subject|person|participant|user|case|study|lesion|video|clip|seq|sequence|burst"
    r"|session|visit|slide|specimen|scene|series|animal|individual|plant|track|group|location)"
    r"(id|uid|no|nr|num|number|name|code)?|pid|studyinstanceuid"
)
DOMAIN = ("domain", "camera")
SPLIT = (
    "split",
    "set",
    "subset",
    "partition",
    "usage",
    "dataset",
    "datasplit",
    "phase",
    "stage",
    "fold",
    "mode",
)
SPLIT_FLAGS = ("isvalid", "isval", "isvalidation", "istest", "istrain", "istrainingimage")
ANNOTATOR = ("annotator", "annotationid", "labeler", "labeller", "worker", "workerid", "rater")


def plain(name: str) -> str:
    """The same for `ImageId`, `image_id` and `Image ID`."""
    return re.sub(r"[\s_.\-]+", "", name.lower())


def is_image_column(name: str) -> bool:
    return bool(_IMAGE.fullmatch(name))


def is_label_column(name: str) -> bool:
    return bool(_LABEL.fullmatch(name))


def is_group_column(name: str) -> bool:
    return bool(_GROUP.fullmatch(name))


def is_known_column(name: str) -> bool:
    is_other = name in (*DOMAIN, *SPLIT, *SPLIT_FLAGS, *ANNOTATOR) or is_group_column(name)
    return is_other or is_image_column(name) or is_label_column(name)
