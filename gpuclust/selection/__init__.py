"""A method's levels, their score, and the test for no structure."""
