"""Measures loops (`eval`) and gates (`drill`) with the real engine, without delivering."""
