"""Measures what a CIFAR-10 bundle catches, from the events of the `forewarn` program."""
