"""Trains, quantises and bundles the networks that forewarn runs."""

import os

# Without huge pages a quarter of a CPU's training goes on page faults. PyTorch reads this at its first allocation.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
