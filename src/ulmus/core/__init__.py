"""Records, protocols, errors and seeding: the vocabulary that every other layer shares."""
