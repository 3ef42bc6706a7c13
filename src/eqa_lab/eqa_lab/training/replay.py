"""A ring buffer of training samples, with uniform sampling."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

Batch = dict[str, Tensor]
CPU = torch.device("cpu")
# A resumed run first collects capacity / RESUME_FILL_DIVISOR samples, to avoid overfitting.
RESUME_FILL_DIVISOR = 40
# Collection runs at twice the rate until it leads by this fraction of the capacity.
MAX_LEAD_FRACTION = 1 / 8


class ReplayBuffer:
    def __init__(
        self, capacity: int, resumed: bool = False, storage_device: torch.device = CPU
    ) -> None:
        """Hold up to `capacity` samples on `storage_device`; `resumed` requires an initial fill."""
        self.capacity, self.storage_device = capacity, storage_device
        self._min_sample_count = capacity // RESUME_FILL_DIVISOR if resumed else 0
        self.added_count = 0
        self.sampled_count = 0
        self._columns: Batch = {}

    def add(self, samples: Mapping[str, Tensor]) -> None:
        """Append `samples`, whose tensors share their first axis, overwriting the oldest."""
        count = len(next(iter(samples.values())))
        rows = (self.added_count + torch.arange(count, device=self.storage_device)) % self.capacity
        for key, values in samples.items():
            if key not in self._columns:
                self._columns[key] = torch.empty(
                    self.capacity, *values.shape[1:], dtype=values.dtype, device=self.storage_device
                )
            self._columns[key].index_copy_(0, rows, values.to(self.storage_device))
        self.added_count += count

    def needs_samples(self, replay_ratio: float) -> bool:
        """Return whether to add samples, so that each is drawn `replay_ratio` times on average."""
        required = self.sampled_count / replay_ratio
        return self.added_count <= max(
            required + min(required, self.capacity * MAX_LEAD_FRACTION), self._min_sample_count
        )

    def sample(self, count: int, device: torch.device) -> Batch:
        """Return `count` samples on `device`, drawn with replacement."""
        self.sampled_count += count
        rows = torch.randint(
            min(self.added_count, self.capacity), (count,), device=self.storage_device
        )
        return {
            key: column.index_select(0, rows).to(device) for key, column in self._columns.items()
        }


def concatenate_batches(batches: Sequence[Batch]) -> Batch:
    """Return `batches`, which have the same keys, joined along the first axis."""
    return {key: torch.cat([batch[key] for batch in batches]) for key in batches[0]}
