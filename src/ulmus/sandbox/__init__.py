"""Runs generated code in confined processes, and returns plain data or the reason why it failed."""

from ulmus.sandbox.limits import MB as MB
from ulmus.sandbox.limits import Limits as Limits
from ulmus.sandbox.limits import limits_for as limits_for
from ulmus.sandbox.opening import Sandbox as Sandbox
from ulmus.sandbox.opening import confined as confined
from ulmus.sandbox.opening import open_sandbox as open_sandbox
from ulmus.sandbox.program import Program as Program
from ulmus.sandbox.program import Timing as Timing
