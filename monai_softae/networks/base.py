"""What every network that a bundle names can do."""

import inspect
import sys
from typing import Any, Self

from torch import Tensor, nn

Part = tuple[slice, slice]
"""Rows and columns of an image."""


class Restorer(nn.Module):
    """A network that maps an image to a better one of the same shape and units.

    Attributes:
        in_channels: Channels of the image.
        reach: How far, in pixels, an output pixel looks. Tiles overlap by this much.
        bears_half: Whether half precision keeps it within 1 HU on an ordinary CT slice.
        definition: The ``network_def`` that builds it again: its class and every option, so
            that a saved network outlasts a change of the defaults.
    """

    in_channels: int
    reach: int
    bears_half: bool = False
    definition: dict[str, Any]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        network = super().__new__(cls)
        call = inspect.signature(cls.__init__).bind_partial(network, *args, **kwargs)
        call.apply_defaults()
        _, *options = call.arguments.items()
        is_exported = getattr(sys.modules[__name__.rpartition(".")[0]], cls.__name__, None) is cls
        target = f"{__package__ if is_exported else cls.__module__}.{cls.__name__}"
        network.__dict__["definition"] = {"_target_": target, **dict(options)}
        return network

    def survey(self, image: Tensor, valid: Tensor | None = None) -> Tensor:
        """Return the ``(batch, k)`` statistics that need the whole image.

        Tiles and patches are given their image's survey, so that they agree with each other.
        """
        return image.new_zeros(image.shape[0], 0)

    def forward(
        self, image: Tensor, survey: Tensor | None = None, valid: Tensor | None = None
    ) -> Tensor:
        """Restore ``image``, of shape ``(batch, channels, *spatial)``.

        Args:
            image: The image, or a tile of it, in its own units.
            survey: What :meth:`survey` gave for the whole image. Computed here if left out.
            valid: ``(batch, 1, *spatial)``, false at padding, whose values are then ignored.
        """
        raise NotImplementedError

    def restore_part(
        self, image: Tensor, survey: Tensor, valid: Tensor | None, part: Part
    ) -> Tensor:
        """Return ``part`` of what :meth:`forward` gives, which is all that a tile is wanted for.

        A network whose costly layers look less far than ``reach`` can spare them the rest.
        """
        return self(image, survey, valid)[..., *part]
