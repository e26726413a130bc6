"""Translating with nothing lost: protect, cut, search and repair, place the marks, and join."""

from collections.abc import Callable

from regard.protocol import Decoder
from regard.search import Request
from regard.spec import Checkpoint, TranslationTask
from regard.tasks.options import SearchOptions, placed
from regard.tasks.results import Translated
from regard.tasks.translation.alignment import Aligner
from regard.tasks.translation.assembly import Piece, assemble, pieces_of, place_marks
from regard.tasks.translation.pieces import cut
from regard.tasks.translation.repairs import Repairs, Work
from regard.tasks.translation.requests import Find, Window, characters_in
from regard.tasks.translation.wording import Wording
from regard.text.languages import word_space
from regard.text.protection import Protected, Protector


class Guarded:
    def __init__(
        self, checkpoint: Checkpoint, task: TranslationTask, new_decoder: Callable[[], Decoder]
    ) -> None:
        self._task, self._aligner = task, Aligner(checkpoint, task, new_decoder)
        self._wording = Wording(checkpoint, task)

    def translate(self, window: Window, options: SearchOptions, find: Find) -> list[Translated]:
        protector = Protector(self._wording.alphabet, options.glossary, options.protect)
        repairs = Repairs(self._wording, options)
        wholes: list[tuple[Protected, list[Piece]]] = []
        waiting: list[tuple[Piece, Work, list[Request]]] = []
        for place, content in window:
            with placed(place):
                whole = protector.protect(content)
                spans = [*cut(whole, self._task.source, self._wording.fits)]
                pieces = pieces_of(whole, spans, self._task.source)
                works = [(piece, repairs.translate(piece.passage)) for piece in pieces]
                waiting += [(piece, work, next(work)) for piece, work in works]
            wholes.append((whole, pieces))

        # Each round searches for all that the pieces ask for. After the first, few are left.
        characters = characters_in(window)
        while waiting:
            answers = iter(find([request for *_, requests in waiting for request in requests], characters))
            asking, waiting, characters = waiting, [], 0
            for piece, work, requests in asking:
                try:
                    waiting.append((piece, work, work.send([next(answers) for _ in requests])))
                except StopIteration as done:
                    piece.found = done.value

        place_marks([piece for _, pieces in wholes for piece in pieces], self._aligner, self._task.target)
        return [assemble(*each, options.n_best, word_space(self._task.target)) for each in wholes]
