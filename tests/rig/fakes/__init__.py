"""Proxies and stand-ins, for faults and for services that cannot run locally."""
