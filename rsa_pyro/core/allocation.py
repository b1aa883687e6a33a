"""Fresh memory costs more than the arithmetic done in it, since each page faults when it is first written."""

import torch


def keep_freed_memory() -> None:
    """Once glibc has freed a block this large, it keeps smaller ones for reuse instead of unmapping them."""
    torch.empty(31 * 2**20, dtype=torch.uint8)
