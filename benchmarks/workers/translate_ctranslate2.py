"""Translations and summaries with CTranslate2 in int8."""

import sys

from workers.batching import max_new_tokens, sorted_batches
from workers.job import run_calls


class SentencePiece:
    def __init__(self, path: str) -> None:
        from sentencepiece import SentencePieceProcessor

        self._pieces = SentencePieceProcessor(path)

    def encode(self, text: str) -> list[str]:
        return [*self._pieces.encode(text, out_type=str), "</s>"]

    def decode(self, tokens: list[str]) -> str:
        # Like the other systems, drop the special tokens, which SentencePiece would spell out.
        pieces = self._pieces
        return pieces.decode_pieces(
            [token for token in tokens if pieces.piece_to_id(token) != pieces.unk_id()]
        )


class Tokenizers:
    def __init__(self, path: str) -> None:
        from workers.tokenizing import open_tokenizer

        self._tokenizer = open_tokenizer(path)

    def encode(self, text: str) -> list[str]:
        return [*map(self._tokenizer.id_to_token, self._tokenizer.encode(text).ids)]

    def decode(self, tokens: list[str]) -> str:
        return self._tokenizer.decode([self._tokenizer.token_to_id(token) for token in tokens])


class Worker:
    def __init__(
        self,
        model: str,
        tokenizer: str,
        prefix: str,
        search: dict,
        batch_size: int,
        batch_unit: str,
        first_token: str | None = None,
        **threads: int,
    ) -> None:
        # Some versions import these wherever they find them, at a cost in time and memory.
        sys.modules.update(torch=None, transformers=None)
        import ctranslate2

        self._tokenizer = (Tokenizers if tokenizer.endswith(".json") else SentencePiece)(tokenizer)
        self._translator = ctranslate2.Translator(
            model, compute_type="int8", max_queued_batches=-1, **threads
        )
        self._prefix, self._search, self._first_token = prefix, search, first_token
        self._batching = batch_size, batch_unit

    def translate(self, lines: list[str]) -> list[str]:
        sources, pending = [self._tokenizer.encode(self._prefix + line) for line in lines], {}
        for batch in sorted_batches(sources, *self._batching):
            pending.update(zip(batch, self._submit([sources[index] for index in batch]), strict=True))
        return [self._tokenizer.decode(pending[index].result().hypotheses[0]) for index in range(len(lines))]

    def summarize(self, texts: list[str]) -> list[str]:
        return [" ".join(text.split()) for text in self.translate(texts)]

    def _submit(self, sources: list[list[str]]) -> list:
        return self._translator.translate_batch(
            sources,
            target_prefix=[[self._first_token]] * len(sources) if self._first_token else None,
            asynchronous=True,
            patience=1,  # early stopping
            max_input_length=0,
            **{"max_decoding_length": max_new_tokens(sources), **self._search},
        )


if __name__ == "__main__":
    run_calls(Worker)
