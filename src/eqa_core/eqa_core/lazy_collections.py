"""Read-only collections whose items are computed on access, such as images that are decoded."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import TypeVar, overload

Key = TypeVar("Key")
Item = TypeVar("Item")


class LazySequence(Sequence[Item]):
    """Item i is `load_item(indices[i])`. Nothing is cached here."""

    def __init__(self, indices: Sequence[int], load_item: Callable[[int], Item]) -> None:
        self._indices, self._load_item = indices, load_item

    def __len__(self) -> int:
        return len(self._indices)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> "LazySequence[Item]": ...
    def __getitem__(self, index: int | slice) -> "Item | LazySequence[Item]":
        if isinstance(index, slice):
            return LazySequence(self._indices[index], self._load_item)
        return self._load_item(self._indices[index])

    def __iter__(self) -> Iterator[Item]:
        return map(self._load_item, self._indices)


class LazyMapping(Mapping[Key, Item]):
    """The value of each of `keys` is `load_item(key)`. Nothing is cached here."""

    def __init__(self, keys: Collection[Key], load_item: Callable[[Key], Item]) -> None:
        self._keys, self._load_item = keys, load_item

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._keys)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __getitem__(self, key: Key) -> Item:
        if key not in self._keys:
            raise KeyError(key)
        return self._load_item(key)
