"""CUDA sources, installed as package data."""
