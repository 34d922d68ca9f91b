"""The lifecycle that every kind of run shares: settings, header, folder, log, caps, calls and commands."""
