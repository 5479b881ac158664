"""Writes primitive operators as Relay or Relax."""

from .base import Builder, current

__all__ = ["Builder", "current"]
