"""The errors that every format words alike."""


class Unsupported(ValueError):
    """A sound model with a feature that envmat does not run."""

    def __init__(self, feature: str, instead: str = "run this model with DeePMD-kit") -> None:
        super().__init__(f"envmat does not support {feature}; {instead}")

    def __reduce__(self) -> tuple[type[ValueError], tuple[object, ...]]:
        return ValueError, self.args


class ChangedByConversion(ValueError):
    """A file that is no longer the model that was trained."""

    def __init__(self, cause: str, original: str) -> None:
        file = f"{original} file".lstrip()
        super().__init__(
            f"{cause}. So DeePMD-kit's conversion has changed the model, and its results are "
            f"wrong; give the original {file}"
        )

    def __reduce__(self) -> tuple[type[ValueError], tuple[object, ...]]:
        return ValueError, self.args


# The names that users know, for those in trees and scripts and of PyTorch's classes.
_DESCRIPTORS = {"dpa2": "DPA-2", "dpa4": "DPA-4", "sezm": "DPA-4", "settebd": "se_e3_tebd"}
_DESCRIPTORS |= {"dpa3": "DPA-3 within a hybrid or with use_srtab"}
_DESCRIPTORS |= {"dpa4c": "DPA4C within a hybrid or with use_srtab"}
_RETRAIN = "run this model with DeePMD-kit, or train dpa4c, dpa3, se_e2_a or se_atten_v2"


def other_descriptor(kind: str) -> Unsupported:
    return Unsupported(f"the descriptor {_DESCRIPTORS.get(kind.lower(), kind)}", _RETRAIN)


def other_model(kind: str) -> Unsupported:
    """For a model's type in a tree or a script, or the name of its class."""
    if "spin" in kind.lower():
        return Unsupported("models with spin")
    if "sezm" in kind.lower() or "dpa4" in kind.lower():
        return other_descriptor("dpa4")
    if "linear" in kind.lower():
        return Unsupported("sums of models", "convert each model alone, or use DeePMD-kit")
    return Unsupported(f"models of the type {kind!r}")


def damaged(detail: object) -> ValueError:
    return ValueError(f"it is cut short or damaged ({detail}); copy or download it again")


def prototype() -> Unsupported:
    return Unsupported(
        "files of deepmd-pytorch, the prototype of 2023, which DeePMD-kit 3 cannot run either",
        "get a release of this model for DeePMD-kit 3, or train it again with `dp --pt`",
    )


def not_a_model(kind: str) -> ValueError:
    return ValueError(f"it is {kind}, but not a model of DeePMD-kit")


def refuse_head(head: str | None) -> None:
    if head is not None:
        raise ValueError("it has no heads to choose from; only a multi-task checkpoint does")
