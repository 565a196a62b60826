"""The kernels in a compiled loop, and the bytes that each reads and writes."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

_FREE = {"bitcast", "constant", "get-tuple-element", "parameter", "tuple"}
_COLLECTIVES = ("all-", "collective-", "reduce-scatter", "send", "recv")
_HEAD = re.compile(r"(?P<entry>ENTRY )?%(?P<name>\S+) \(.*\{")
_INSTRUCTION = re.compile(
    r"\s+(?:ROOT )?%(?P<name>\S+) = (?P<type>\(.*?\)|\S+) (?P<operation>[\w-]+)\((?P<rest>.*)"
)


class Kernel(NamedTuple):
    name: str
    operation: str
    type: str
    text: str  # with that of what it fuses
    calls: float  # in a mean step
    traffic: int  # of one call: each operand and result once, whole

    @property
    def kind(self) -> str:
        return "convolution" if " convolution(" in self.text else re.sub(r"[._]?\d+", "", self.name)

    @property
    def is_collective(self) -> bool:
        return self.operation.startswith(_COLLECTIVES)


def step_kernels(program: str, share_of_warps: float) -> list[Kernel]:
    """List one step of the outer loop that moves the most. A conditional is the warp's coin."""
    computations: dict[str, list[re.Match[str]]] = {}
    for line in program.splitlines():
        if head := _HEAD.fullmatch(line):
            current = computations["ENTRY" if head["entry"] else head["name"]] = []
        elif instruction := _INSTRUCTION.fullmatch(line):
            current.append(instruction)

    def walk(name: str, calls: float) -> Iterator[Kernel]:
        sizes = {each["name"]: _bytes(each["type"]) for each in computations[name]}
        for each in computations[name]:
            operands, _, options = each["rest"].partition(")")
            called = dict(re.findall(r"(\w+)=%([\w.-]+)", options))
            if each["operation"] == "while":
                trips = re.search(r'"known_trip_count":\{"n":"(\d+)"', options)
                yield from walk(called["body"], calls * (int(trips[1]) if trips else 1))
            elif each["operation"] == "conditional":
                yield from walk(called["true_computation"], calls * share_of_warps)
                yield from walk(called["false_computation"], calls * (1 - share_of_warps))
            elif each["operation"] == "call":
                yield from walk(called["to_apply"], calls)
            elif each["operation"] not in _FREE:
                touched = {each["name"], *re.findall(r"%([\w.-]+)", operands)}
                fused = "\n".join(
                    inner[0] for inner in computations.get(called.get("calls", ""), ())
                )
                described = each["name"], each["operation"], each["type"]
                yield Kernel(
                    *described, options + fused, calls, sum(map(sizes.__getitem__, touched))
                )

    loops = [each for each in computations["ENTRY"] if each["operation"] == "while"]
    steps = (list(walk(re.findall(r"body=%([\w.-]+)", each["rest"])[0], 1)) for each in loops)
    return max(steps, key=total_traffic)


def total_traffic(kernels: list[Kernel]) -> float:
    return sum(kernel.calls * kernel.traffic for kernel in kernels)


def _bytes(type_: str) -> int:
    arrays = re.findall(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]", type_)
    return sum(
        math.prod(map(int, re.findall(r"\d+", sides))) * int(bits or 8) // 8
        for bits, sides in arrays
    )
