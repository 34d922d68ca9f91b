"""The assembler of filters, against a small interpreter of classic BPF."""

import struct

from hypothesis import given
from hypothesis import strategies as st

from ulmus.sandbox import seccomp, syscalls

NAMES = sorted({*syscalls.COMPUTING, *syscalls.TOOLS})


def verdict(program, number):
    steps = list(struct.iter_unpack("HBBI", program))
    at = 4  # past the check of the architecture, with the call's number loaded
    while steps[at][0] != 0x06:
        code, if_true, if_false, operand = steps[at]
        assert code == 0x35
        at += 1 + (if_true if number >= operand else if_false)
    return steps[at][3]


@given(st.sets(st.sampled_from(NAMES)) | st.just(set(NAMES)))
def test_a_filter_allows_the_listed_calls_and_no_other(names):
    program = seccomp.assemble(names, {}, seccomp.DENY)
    allowed = {number for number in range(500) if verdict(program, number) == seccomp.ALLOW}
    assert allowed == set(map(seccomp.number, names)) - {None}
