"""The state of our own wrappers, callbacks, add-ons and buffers, which each class lists by name."""

from typing import Any, ClassVar


class ListedState:
    """A class names its attributes in the keywords `state`, which resume points hold, and `rebuilt`, which they don't.

    The names in `state` are part of the stored format. They include settings, as a user's callback may change those.
    No method is called `state_dict`, which on a wrapper would hide the env's own from `get_wrapper_attr`.
    """

    _state_names: ClassVar[tuple[str, ...]] = ()
    _rebuilt_names: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, state: str = "", rebuilt: str = "", **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._state_names += tuple(state.split())
        cls._rebuilt_names += tuple(rebuilt.split())

    def split_attributes(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The listed state, and the attributes that a library's base class or a user's code has added."""
        others = {name: value for name, value in vars(self).items() if name not in self._rebuilt_names}
        return {name: others.pop(name) for name in self._state_names if name in others}, others
