"""Embedding with ONNX Runtime, in batches of lines of one length, as far as there are such."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime

from workers.batching import sorted_batches
from workers.embed_timed import Timed
from workers.job import run_calls
from workers.tokenizing import open_tokenizer


class Worker(Timed):
    def __init__(self, model: str, tokenizer: str, threads: int) -> None:
        self._model, self._threads, self._sessions = model, threads, {}
        self._tokenizer = open_tokenizer(tokenizer)
        self._encode = getattr(self._tokenizer, "encode_batch_fast", self._tokenizer.encode_batch)

    def vectors(self, lines: list[str], batch_tokens: int, side_by_side: bool):
        """`side_by_side` gives each thread a batch of its own, in place of all the threads to each batch."""
        session = self._session(1 if side_by_side else self._threads)
        ids = [encoding.ids for encoding in self._encode(lines)]
        vectors = np.empty((len(lines), session.get_outputs()[0].shape[-1]), np.float32)

        def run(batch: list[int]) -> None:
            tokens, mask = np.zeros((2, len(batch), len(ids[batch[0]])), np.int64)
            for row, index in enumerate(batch):
                tokens[row, : len(ids[index])], mask[row, : len(ids[index])] = ids[index], 1
            inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
            vectors[batch] = (mask[:, None].astype(np.float32) @ session.run(None, inputs)[0])[:, 0]

        with ThreadPoolExecutor(self._threads if side_by_side else 1) as pool:
            list(pool.map(run, sorted_batches(ids, batch_tokens, "tokens")))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _session(self, threads: int) -> onnxruntime.InferenceSession:
        if threads not in self._sessions:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            self._sessions[threads] = onnxruntime.InferenceSession(
                self._model, options, providers=["CPUExecutionProvider"]
            )
        return self._sessions[threads]


if __name__ == "__main__":
    run_calls(Worker)
