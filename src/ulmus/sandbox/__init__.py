"""Run this source, call this function, and give back plain data or the reason why not."""

from ulmus.sandbox.limits import MB as MB
from ulmus.sandbox.limits import Limits as Limits
from ulmus.sandbox.limits import limits_for as limits_for
from ulmus.sandbox.opening import Sandbox as Sandbox
from ulmus.sandbox.opening import confined as confined
from ulmus.sandbox.opening import open_sandbox as open_sandbox
from ulmus.sandbox.program import Program as Program
from ulmus.sandbox.program import Timing as Timing
