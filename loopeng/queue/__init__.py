"""Celery: beat, the worker, and the broker between them."""
