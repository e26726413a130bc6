"""How much of a run is done, and when it is time to validate."""

from collections.abc import Callable

from regard.errors import RegardError
from regard.train.settings import TrainSettings
from regard.train.state import Position

_EXIT_SECONDS = 1.0  # what Python takes to unload torch
_UNMEASURED_ENDING = 0.1  # of a timed run, until a validation has been timed
_FEWEST_STEPS_BETWEEN = 100
_USUAL_EPOCHS = 10


class Pace:
    """It reads only the position, on which all processes agree."""

    def __init__(self, settings: TrainSettings, epoch: Callable[[int], float | None]) -> None:
        self._settings, self._epoch = settings, epoch
        if settings.minutes is None and settings.steps is None and epoch(0) is None:
            raise RegardError("the data has no epochs, so give the run's length in minutes or steps")

    def done(self, at: Position) -> tuple[float, str]:
        """The share of the run that is done, and the limit that is nearest."""
        settings, shares = self._settings, []
        if settings.steps is not None:
            shares.append((at.step / settings.steps, "steps"))
        if settings.minutes is not None:
            spent = at.seconds - at.first_step_at
            allowed = 60 * settings.minutes - self._reserve(at) - at.first_step_at
            shares.append((spent / max(allowed, 1e-9) if at.step else 0.0, "minutes"))
        epochs = settings.epochs or _USUAL_EPOCHS
        share, limit = max(shares or [((self._epoch(at.step) or 0) / epochs, "epochs")])
        return min(share, 1.0), limit

    def seconds_left(self, at: Position) -> float:
        done, limit = self.done(at)
        if limit == "minutes":
            return max(0, 60 * (self._settings.minutes or 0) - at.seconds)
        return (at.seconds - at.first_step_at) * (1 - done) / max(done, 1e-9)

    def should_validate(self, at: Position) -> bool:
        """Apart from the end, which is always validated."""
        settings, (done, _) = self._settings, self.done(at)
        if settings.validate_every:
            return at.step % settings.validate_every == 0
        if int(done * settings.validations + 1e-9) <= int(at.validated_share * settings.validations + 1e-9):
            return False
        if settings.minutes is None:  # the clock has no say, or the run could not be repeated
            return at.step - at.validated_step >= _FEWEST_STEPS_BETWEEN
        if at.ending is None:
            return True
        # The allowance grows as the run goes on, which spreads the few validations that it may permit.
        return at.validating + at.ending <= settings.validation_share * at.seconds and done < 0.95

    def _reserve(self, at: Position) -> float:
        """The time that the last step, the last validation and saving will take."""
        assert self._settings.minutes is not None
        step = (at.seconds - at.first_step_at - at.validating) / max(at.step, 1)
        if at.ending is None:
            return _UNMEASURED_ENDING * 60 * self._settings.minutes + step
        return 1.2 * at.ending + step + min(_EXIT_SECONDS, 6 * self._settings.minutes)
