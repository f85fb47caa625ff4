"""Orders a function's code so that running the lowest pc first reconverges a warp.

Blocks go in topological order with each loop in one piece, and a loop has one back edge, at its end:
lanes that `continue` wait there for the rest.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field

from ado.emulator.engine.state import BRANCH
from ado.emulator.errors import PtxError
from ado.emulator.program.steps import Listing, Step
from ado.emulator.results import SourceLine


@dataclass(eq=False)
class BasicBlock:
    number: int
    """Its place in the PTX, which breaks ties."""
    labels: list[str]
    steps: list[Step] = field(default_factory=list)
    taken: "BasicBlock | None" = None
    following: "BasicBlock | None" = None

    @property
    def successors(self) -> list["BasicBlock"]:
        return [block for block in (self.taken, self.following) if block]


def lay_out(listing: Listing) -> list[BasicBlock]:
    """The reachable blocks, in order. The listing must end with a step that is last."""
    blocks = _split(listing)
    reachable = [block for component in _components([blocks[0]], set(blocks)) for block in component]
    ordered = _order(reachable, blocks[0])
    for block, after in zip(ordered, [*ordered[1:], None], strict=True):
        if block.taken:
            block.steps[-1].target = block.taken.labels[0]
        if block.following and block.following is not after:
            line = next((step.line for step in reversed(block.steps)), _first_line(block))
            block.steps.append(Step(None, [], [], line, flow=BRANCH, target=block.following.labels[0]))
    return ordered


def _first_line(block: BasicBlock) -> SourceLine:
    while not block.steps and block.following:
        block = block.following
    return block.steps[0].line


def _split(listing: Listing) -> list[BasicBlock]:
    blocks = [BasicBlock(0, ["#0"])]
    for item in listing:
        steps = blocks[-1].steps
        if steps and (isinstance(item, str) or steps[-1].is_last):
            blocks.append(BasicBlock(len(blocks), [f"#{len(blocks)}"]))
        if isinstance(item, str):
            blocks[-1].labels.append(item)
        else:
            blocks[-1].steps.append(item)
    by_label = {label: block for block in blocks for label in block.labels}
    for block, after in zip(blocks, [*blocks[1:], None], strict=True):
        last = block.steps[-1]
        if last.target and not last.is_call:
            if last.target not in by_label:
                raise PtxError(f"{last.line}: the PTX has no label {last.target.partition('@')[0]}")
            block.taken = by_label[last.target]
        if last.guard or not last.is_last:
            block.following = after
    return blocks


def _order(blocks: list[BasicBlock], entry: BasicBlock) -> list[BasicBlock]:
    components = list(_components(sorted(blocks, key=lambda block: block.number), set(blocks)))
    home = {block: index for index, component in enumerate(components) for block in component}
    waits_for = [0] * len(components)
    entries = {entry}
    for block in blocks:
        for successor in block.successors:
            if home.get(successor, home[block]) != home[block]:
                waits_for[home[successor]] += 1
                entries.add(successor)

    def ready(index: int) -> tuple[int, int]:
        return min(block.number for block in components[index]), index

    ordered: list[BasicBlock] = []
    queue = sorted(ready(index) for index, count in enumerate(waits_for) if not count)
    while queue:
        index = heapq.heappop(queue)[1]
        component = components[index]
        for successor in (successor for block in component for successor in block.successors):
            if home.get(successor, index) != index:
                waits_for[home[successor]] -= 1
                if not waits_for[home[successor]]:
                    heapq.heappush(queue, ready(home[successor]))
        if len(component) == 1 and component[0] not in component[0].successors:
            ordered += component
        else:
            header = min(component, key=lambda block: (block not in entries, block.number))
            ordered += _order_loop(component, header)
    return ordered


def _order_loop(loop: list[BasicBlock], header: BasicBlock) -> list[BasicBlock]:
    returning = [block for block in loop if header in block.successors]
    latch = BasicBlock(header.number, [f"{header.labels[0]}#{len(loop)}"], following=header)
    _redirect(returning, header, latch)
    body = _order(loop, header)
    if returning == body[-1:]:
        _redirect(returning, latch, header)
        return body
    return [*body, latch]


def _redirect(blocks: list[BasicBlock], old: BasicBlock, new: BasicBlock) -> None:
    for block in blocks:
        block.taken = new if block.taken is old else block.taken
        block.following = new if block.following is old else block.following


def _components(roots: list[BasicBlock], within: set[BasicBlock]) -> Iterator[list[BasicBlock]]:
    """Tarjan's strongly connected components, without recursion: unrolled code is deep."""
    lowest: dict[BasicBlock, int] = {}
    stack: list[BasicBlock] = []
    done: set[BasicBlock] = set()
    for root in roots:
        path = [] if root in lowest else [(root, len(stack), iter(root.successors))]
        while path:
            block, depth, successors = path[-1]
            if block not in lowest:
                lowest[block] = depth
                stack.append(block)
            fresh = next((s for s in successors if s in within and s not in lowest), None)
            if fresh:
                path.append((fresh, len(stack), iter(fresh.successors)))
                continue
            path.pop()
            lowest[block] = min(
                [depth, *(lowest[s] for s in block.successors if s in within and s not in done)]
            )
            if lowest[block] == depth:
                component, stack[depth:] = stack[depth:], []
                done.update(component)
                yield component


def loops(blocks: list[BasicBlock]) -> list[list[BasicBlock]]:
    """Of blocks that are laid out."""
    place = {block: index for index, block in enumerate(blocks)}
    return [
        blocks[place[successor] : place[block] + 1]
        for block in blocks
        for successor in block.successors
        if place[successor] <= place[block]
    ]
