"""Giving the draws of a working likelihood the centre and the spread of its estimate."""
