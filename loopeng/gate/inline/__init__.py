"""Tests inside source files and documents."""
