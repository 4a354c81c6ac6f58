"""The one running instance of a game: its episodes, its menus, pausing it, and finding it again."""

import contextlib
import getpass
import hashlib
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from rl_zoo.core.console import command, note
from rl_zoo.games.game_file import GameFile, Mark, Screen, Script
from rl_zoo.games.keyboard import KeyListener, Keys, spell
from rl_zoo.games.rewards import Scorer
from rl_zoo.games.sources.base import NO_KEYS, Frame, GameError, Source, Unavailable
from rl_zoo.games.sources.emulator import SocketSource
from rl_zoo.games.sources.screen import ScreenSource
from rl_zoo.games.vision.reading import FrameReader, Sight

# A game that polls its keyboard misses a shorter tap.
TAP_SECONDS = 0.05
# How long a menu gets to react to its keys before they are pressed again.
REACTION_SECONDS = 1.0
_POLL_SECONDS = 0.02
_RETRY_SECONDS = 0.25


def make_source(file: GameFile) -> Source:
    return ScreenSource(file, file.source) if isinstance(file.source, Screen) else SocketSource(file, file.source)


def claim(source: Source) -> filelock.BaseFileLock:
    """Keep other processes from playing the same game. The lock goes with its holder."""
    name = hashlib.sha256(f"{getpass.getuser()} {source.address}".encode()).hexdigest()[:16]
    lock = filelock.FileLock(Path(tempfile.gettempdir()) / f"rl_zoo-game-{name}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise GameError(
            f"Another run is using {source.address}, and a game has one player. Run one job at a time."
        ) from None
    return lock


class Game:
    def __init__(self, file: GameFile) -> None:
        self.file = file
        self.reader, self.scorer, self.source = FrameReader(file), Scorer(file), make_source(file)
        # Called at each step and in each wait. It may raise, to stop at once.
        self.poll: Callable[[], None] = lambda: None
        # The last frame of play. No other frame leaves this class.
        self.frame: Frame | None = None
        self._lock: filelock.BaseFileLock | None = None
        self._listener: KeyListener | None = None
        self._is_open = self._has_control = self._is_on_hold = False
        self._was_left = True

    def reset(self, seed: int | None) -> None:
        """Bring the game to the first frame of a new episode, waiting for it if it is not there."""
        deadline = None
        while True:
            try:
                with self._playing():
                    self._start_episode(seed)
                if deadline is not None:
                    note("The game is there. Going on.")
                return
            except Unavailable as error:
                if deadline is None:
                    deadline = time.monotonic() + self.file.retry
                    note(f"{self.file.path.name}: {error}. Trying again for {self.file.retry:g} s.")
                if time.monotonic() >= deadline:
                    raise GameError(
                        f"{self.file.path}: {error}, after trying for {self.file.retry:g} s. Start the game, "
                        f"or see what is wrong: {command('game', 'check', self.file.path)}"
                    ) from None
                time.sleep(_RETRY_SECONDS)

    def step(self, keys: Keys) -> tuple[float, str | None]:
        """Hold `keys` for one step. Returns the reward, and how the episode ended: death, win, quit, lost or None."""
        reward, ending = 0.0, None
        try:
            with self._playing():
                if self._was_left:
                    ending = self._pass_menus(in_episode=True).ending
                for _ in range(0 if ending else self.file.frame_skip):
                    self.source.press(keys)
                    self.source.tick()
                    sight = self._pass_menus(in_episode=True)
                    if sight.values is not None:
                        self.frame = sight.frame
                        reward += self.scorer.reward(sight.frame, sight.values)
                    if ending := sight.ending or ("death" if self.scorer.is_dead else None):
                        self.source.press(NO_KEYS)
                        break
        except Unavailable as error:
            note(f"{self.file.path.name}: {error}. The episode ends here.")
            return reward, "lost"
        return reward - self.file.death_penalty * (ending == "death"), ending

    def pause(self) -> None:
        """Let go of the keys, and pause the game if it can be. The next step or reset resumes it."""
        if not self._has_control or self._was_left:
            return
        self._was_left = True
        try:
            self.source.press(NO_KEYS)
            if self.file.pause and self._look().values is not None:
                self._run((self.file.pause,))
                self._await(lambda sight: sight.values is None)
        except Unavailable:
            self._disconnect()

    def close(self) -> None:
        self._disconnect()
        if self._listener is not None:
            self._listener.close()
        if self._lock is not None:
            self._lock.release()
        self._listener = self._lock = None

    @contextlib.contextmanager
    def _playing(self) -> Iterator[None]:
        """Connect if need be. Whatever goes wrong, leave no key down."""
        try:
            self._connect()
            self._wait_while_paused()
            yield
        except BaseException:
            self._disconnect()
            raise

    def _connect(self) -> None:
        self._lock = self._lock or claim(self.source)
        if not self._is_open:
            self.source.open()
            self._is_open = True
        if self.file.hotkey and self._listener is None:
            self._listener = KeyListener("A game's hotkey")
            self._listener.on_hotkey(self.file.hotkey, self._toggle_hold)

    def _disconnect(self) -> None:
        self.source.close()
        self._is_open = self._has_control = False
        self._was_left = True

    def _toggle_hold(self) -> None:
        self._is_on_hold = not self._is_on_hold

    def _wait_while_paused(self) -> bool:
        """Stop on a signal, and wait while the hotkey says so or the focus is elsewhere. Tells whether it waited."""
        self.poll()
        return self._wait_for_hotkey() | self._wait_for_focus()

    def _is_in_view_without_focus(self) -> bool:
        """A game that can't be seen is not waited for here, as it may have closed."""
        if not self._has_control or self.source.has_focus():
            return False
        return self._locate(self._look()) and not self.source.has_focus()

    def _wait_for_focus(self) -> bool:
        if not self._is_in_view_without_focus():
            return False
        self.source.press(NO_KEYS)
        note("The game's window does not have the focus, so no keys are pressed. Click on it to go on.")
        while self._is_in_view_without_focus():
            self.poll()
            time.sleep(_POLL_SECONDS)
        # The game has run on meanwhile.
        self.scorer.start({})
        self._was_left = True
        return True

    def _wait_for_hotkey(self) -> bool:
        if not self._is_on_hold:
            return False
        self.pause()
        note(f"Paused. Press {spell(self.file.hotkey)} to go on.")
        while self._is_on_hold:
            self.poll()
            time.sleep(_POLL_SECONDS)
        note("Going on.")
        # Meanwhile the user may have played, or moved to another window.
        self.scorer.start({})
        self._has_control = False
        self._connect()
        return True

    def _locate(self, sight: Sight) -> bool:
        """Tell the source where the game is, if it is in sight. A restarted game has a new window."""
        is_seen = bool(sight.menu) or sight.values is not None
        if is_seen and (mark := sight.menu or self.file.anchor):
            self.source.locate(mark)
        return is_seen

    def _look(self) -> Sight:
        sight = self.reader.read(self.source.look())
        if not self._has_control and self._locate(sight):
            self.source.take_control()
            self._has_control = True
            self._wait_for_focus()
            return self._look()
        return sight

    def _run(self, script: Script) -> None:
        for index, item in enumerate(script):
            if isinstance(item, frozenset):
                if index:
                    self.source.wait(TAP_SECONDS)
                self.source.press(item)
                self.source.wait(TAP_SECONDS)
                self.source.press(NO_KEYS)
            else:
                self.source.wait(item)

    def _await(self, has_reacted: Callable[[Sight], bool]) -> Sight:
        """Look until the game has reacted to some keys, or has had its time to."""
        for _ in range(round(REACTION_SECONDS / _POLL_SECONDS)):
            if has_reacted(sight := self._look()):
                break
            self.source.wait(_POLL_SECONDS)
        return sight

    def _can_start(self, sight: Sight) -> bool:
        readings = [(sight.values or {}).get(value.name) for value in self.file.values if value.ends_at_zero]
        return not sight.ending and all(reading is None or reading > 0 for reading in readings)

    def _pass_menus(self, *, in_episode: bool) -> Sight:
        """The next frame of play or, within an episode, of its end. Unknown frames are waited out with no keys."""
        sight = self._look()
        first_seen: dict[Mark | None, float] = {}
        while not (in_episode and sight.ending):
            if sight.values is not None and (in_episode or self._can_start(sight)):
                break
            self.source.press(NO_KEYS)
            menu = sight.menu
            if self._wait_while_paused():
                first_seen.clear()
                sight = self._look()
                continue
            if time.monotonic() - first_seen.setdefault(menu, time.monotonic()) > self.file.timeout:
                if menu:
                    raise Unavailable(f"the menu '{menu.name}' does not go away")
                if sight.values is None:
                    raise Unavailable("neither the anchor nor a menu is to be seen")
                raise Unavailable("the game is over, and no new one starts")
            if menu is None:
                self.source.wait(_POLL_SECONDS)
                sight = self._look()
            else:
                first_seen.pop(None, None)
                self._run(menu.keys)
                sight = self._await(lambda later, menu=menu: later.menu is not menu)  # type: ignore[misc]
        self._was_left = False
        return sight

    def _start_episode(self, seed: int | None) -> None:
        self.source.press(NO_KEYS)
        self.source.restart(seed)
        # A game that is still going on, perhaps paused, is ended by the restart keys.
        if self.file.restart and self._pass_menus(in_episode=True).values is not None:
            self._run(self.file.restart)
            self._await(lambda sight: sight.values is None)
        sight = self._pass_menus(in_episode=False)
        self.frame = sight.frame
        self.scorer.start(sight.values or {})
