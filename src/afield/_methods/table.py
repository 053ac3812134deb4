"""Every method by name, and the rules for a list of them."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from afield._errors import UserError, suggest
from afield._heads.lda import LdaConfig, fit_lda
from afield._heads.probe import ProbeConfig, fit_probe
from afield._heads.prototypes import UNKNOWN_PARTS, PrototypesConfig, fit_prototypes
from afield._heads.zero_shot import ZeroShotConfig, fit_zero_shot
from afield._methods.adabn import AdaBn
from afield._methods.base import Method, Needs
from afield._methods.bnm import Bnm
from afield._methods.bsp import Bsp
from afield._methods.cdan import Cdan
from afield._methods.coral import Coral
from afield._methods.dann import Dann
from afield._methods.dsn import Dsn
from afield._methods.dsu import Dsu
from afield._methods.efdmix import EfdMix
from afield._methods.fixmatch import FixMatch
from afield._methods.groupdro import GroupDro
from afield._methods.head import HeadMethod
from afield._methods.irm import Irm
from afield._methods.mcc import Mcc
from afield._methods.mixstyle import MixStyle
from afield._methods.mixup import Mixup
from afield._methods.mmd import Mmd
from afield._methods.neophile import Neophile
from afield._methods.osbp import Osbp
from afield._methods.rsc import Rsc
from afield._methods.stylematch import StyleMatch
from afield._methods.svb import Svb
from afield._methods.vrex import VRex
from afield._model.text import TEXT_BACKBONE

AnyMethod = type[Method] | HeadMethod


class Entry(NamedTuple):
    method: AnyMethod
    advice: str


ERM = "erm"  # the empty list
ERM_ADVICE = "Plain training. The baseline that any other method must beat."
AUTO = "auto"  # stands for a method until a plan is made
AUTO_ADVICE = "The default. Picks a backbone, a method and their settings, and says why."
TABLE = {
    "lda": Entry(
        HeadMethod(
            fit_lda, LdaConfig, Needs(target_if_given=True, stands_alone=True), names="help"
        ),
        "Photos, scans and drawings. Fits a head in seconds, and adapts it to a target.",
    ),
    "prototypes": Entry(
        HeadMethod(
            fit_prototypes,
            PrototypesConfig,
            Needs(target_afterwards=True, unknown_output=True, stands_alone=True),
            {"unknown_parts": UNKNOWN_PARTS},
        ),
        "As lda, where the target also holds classes that no source has.",
    ),
    "probe": Entry(
        HeadMethod(fit_probe, ProbeConfig, Needs(stands_alone=True)),
        "Logistic regression on frozen features. The baseline that a head must beat.",
    ),
    "zeroshot": Entry(
        HeadMethod(
            fit_zero_shot,
            ZeroShotConfig,
            Needs(stands_alone=True),
            {"backbone": TEXT_BACKBONE, "normalize": True, "unknown_parts": UNKNOWN_PARTS},
            names="alone",
        ),
        "No labelled images, and classes whose everyday names say what they look like.",
    ),
    "mixstyle": Entry(
        MixStyle, "The new place differs in colour, texture or lighting. Costs almost nothing."
    ),
    "neophile": Entry(Neophile, "As mixstyle, with styles beyond those of the sources. Slower."),
    "dsn": Entry(Dsn, "Small images whose background or colour differs in the target."),
    "dann": Entry(Dann, "The target has the same classes, in like shares."),
    "mmd": Entry(Mmd, "As dann, with no critic to train."),
    "coral": Entry(Coral, "The gentlest alignment: means and covariances only."),
    "osbp": Entry(Osbp, "The target also holds classes that no source has."),
    "svb": Entry(Svb, "As osbp, and also aligns the known classes."),
    "fixmatch": Entry(FixMatch, "Many unlabelled images. With few labels, add +mixstyle."),
    "stylematch": Entry(StyleMatch, "As fixmatch, with very few labels and several sources."),
    "efdmix": Entry(EfdMix, "As mixstyle, but mixes whole distributions. Sorting makes it slower."),
    "dsu": Entry(Dsu, "As mixstyle, with noise on the styles in place of a partner."),
    "mixup": Entry(Mixup, "A general regulariser. Expect a small change."),
    "groupdro": Entry(GroupDro, "One source is much harder than the rest, and matters as much."),
    "irm": Entry(Irm, "For comparisons. On natural images it seldom beats erm."),
    "vrex": Entry(VRex, "The sources are equally hard, yet their losses differ. Seldom beats erm."),
    "rsc": Entry(Rsc, "The model leans on a few features. Gains are small and vary."),
    "cdan": Entry(Cdan, "As dann, class by class. Needs fair predictions on the target to start."),
    "mcc": Entry(Mcc, "The target has the same classes, and most are already predicted right."),
    "bsp": Entry(Bsp, "As dann, where aligning the domains blurs the classes."),
    "bnm": Entry(Bnm, "As mcc. It evens out the predicted classes, so it suits balanced targets."),
    "adabn": Entry(AdaBn, "The target differs in colour or contrast. Adds nothing to training."),
}
Methods = Mapping[str, AnyMethod]


def known_methods(own: Iterable[type[Method]] = ()) -> dict[str, AnyMethod]:
    """afield's methods and a user's own, which go by their class names in lower case."""
    known = {name: entry.method for name, entry in TABLE.items()}
    for method in own:
        if not (isinstance(method, type) and issubclass(method, Method)):
            raise UserError(f"A method is a name or a subclass of afield.Method, not {method!r}.")
        if method.__name__.lower() == ERM:
            raise UserError(f"The name '{ERM}' means no method at all. Rename your class.")
        known[method.__name__.lower()] = method
    return known


def is_auto(spec: str) -> bool:
    return spec.strip().lower() == AUTO


def look_up(spec: str, known: Methods) -> dict[str, AnyMethod]:
    """The methods of a list such as `fixmatch+mixstyle`, once they are known to combine."""
    if is_auto(spec):
        return {}
    names = [name for part in spec.lower().split("+") if (name := part.strip()) != ERM]
    for name in names:
        if name == AUTO:
            raise UserError("auto chooses the methods itself. Give it alone, or name them all.")
        if name not in known:
            hint = suggest(name, [AUTO, ERM, *known])
            raise UserError(f"There is no method '{name}'. {hint} See: afield methods")
        if names.count(name) > 1:
            raise UserError(f"The method '{name}' is listed twice. List it once.")
        if known[name].needs.stands_alone and len(names) > 1:
            raise UserError(f"{name} does no training, so it cannot combine.")
    for need, what in (
        ("restyles", "restyle the backbone's features"),
        ("replaces_task_loss", "replace the classification loss"),
        ("unknown_output", "train the output for unknown classes"),
    ):
        if len(rivals := [name for name in names if getattr(known[name].needs, need)]) > 1:
            raise UserError(
                f"{rivals[0]} and {rivals[1]} cannot combine, because both {what}. Keep one."
            )
    return {name: known[name] for name in names}


def needs_of(methods: Methods) -> Needs:
    """What any of them needs."""
    return Needs(
        **{
            need: True
            for method in methods.values()
            for need, on in vars(method.needs).items()
            if on
        }
    )


def uses_target(methods: Methods) -> bool:
    needs = needs_of(methods)
    later = needs.target_afterwards or needs.target_if_given
    return needs.target or needs.second_domain or needs.unlabeled or later


def check_needs(
    methods: Methods, *, target: bool, unlabeled: bool, domains: int, frozen: bool
) -> None:
    for name, method in methods.items():
        needs = method.needs
        if (needs.target or needs.target_afterwards) and not target:
            raise UserError(
                f"{name} adapts to images from where the model will be used. Name them with"
                " --target PATH."
            )
        if needs.second_domain and not target and domains < 2:
            raise UserError(
                f"{name} aligns two domains or more, and there is one. Add --target PATH or a"
                " second source."
            )
        if needs.two_sources and domains < 2:
            raise UserError(
                f"{name} compares the losses of two sources or more, and there is one. Add a"
                " second source, or give a folder of domains."
            )
        if needs.unlabeled and not (target or unlabeled):
            raise UserError(
                f"{name} learns from unlabelled images. Add --target, --unlabeled or"
                " --labels-per-class."
            )
        if needs.backbone_passes and frozen:
            raise UserError(
                f"{name} runs the backbone at every step, so it cannot use the cached features of"
                " --freeze. Pass --no-freeze, or choose another method."
            )


def describe(needs: Needs) -> str:
    wants = {
        "--target": needs.target or needs.target_afterwards,
        "2 sources": needs.two_sources,
        "--target or 2 sources": needs.second_domain,
        "unlabelled images": needs.unlabeled,
        "BatchNorm": needs.batch_norm,
        "no --freeze": needs.backbone_passes,
    }
    return ", ".join(want for want, on in wants.items() if on) or "nothing more"
