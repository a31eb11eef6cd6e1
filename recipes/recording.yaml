# `tiny` for a short recording, which must hold from further back than it was filmed.
extends: tiny
augment: {zoom: [1, 1.4], widen: 1.5, dolly: 0.8}
