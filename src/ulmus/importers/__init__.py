"""The task folders of OpenEvolve and ShinkaEvolve, run as they are."""
