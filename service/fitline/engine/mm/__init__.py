"""The MM-estimate of Yohai (1987): a fit that many wrong rows cannot move far."""
