"""PyTorch at its best: its cosine_similarity would write a temporary as large as the vectors."""

from typing import Any

import torch


def cosine(query: Any, vectors: Any, scores: Any) -> None:
    query, vectors, scores = map(torch.from_dlpack, (query, vectors, scores))
    torch.mv(vectors, query / torch.linalg.vector_norm(query), out=scores)
    scores /= torch.linalg.vector_norm(vectors, dim=1)
