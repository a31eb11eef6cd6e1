# `tiny` for a short recording, which must hold from further back than it was filmed.
extends: tiny
# On a real recording, `blur` and `fixed_norms` validated worse: see docs/results.md.
augment: {zoom: [1, 1.4], widen: 1.5, dolly: 0.8, blur: null}
fixed_norms: 0
