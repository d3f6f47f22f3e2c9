"""Pipeline stages: plain functions from input paths to output paths."""
