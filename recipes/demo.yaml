# The demo's student.
extends: micro
validations: 4
steps: 700
