"""Readers and writers. Every reader raises InputError, naming the file and the cause."""
