"""A model that was fitted in int8 and is then run in floats, as on a GPU.

python benchmarks/precision.py --data field
"""

import numpy as np
from cached import cases, parser_of
from scale import print_table

from afield._encoders.extractor import Extractor, Picture
from afield._pipeline.engines import open_engine
from afield._settings import PHOTO_BACKBONE, ModelConfig


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--images", type=int, default=64, help="of each target")
    options = parser.parse_args()
    backbone = ModelConfig(backbone=PHOTO_BACKBONE, freeze=True)
    floats, answers = Extractor(open_engine(precision="fp32").pretrained(backbone, 0), None), []
    for case in cases(options.recipe, options.data, options.seeds):
        kept = np.random.default_rng(case.seed).permutation(len(case.target))[: options.images]
        features = np.stack([*floats.rows(Picture(case.paths[row]) for row in kept)])
        head, both = case.lda().linear_, (case.target[kept], case.model.neck.rows(features))
        answers.append([case.truths[kept], *(head.logits(rows).argmax(1) for rows in both)])
    scores = 100 * np.array(
        [[(a == truths).mean(), (b == truths).mean(), (a != b).mean()] for truths, a, b in answers]
    )
    losses = scores[:, 0] - scores[:, 1]
    lost = f"{losses.mean():.1f} ± {losses.std(ddof=1) / len(losses) ** 0.5:.1f}"
    print_table(
        ("In int8", "In fp32", "Answers changed", "Lost, ± its standard error", "At worst"),
        (*(f"{own:.1f}" for own in scores.mean(0)), lost, f"{losses.max():.1f}"),
    )


if __name__ == "__main__":
    main()
