"""`forewarn-robustness`: sections II and III of Lee et al., which prevent failures where TrustNet warns of them."""
