"""The method: a teacher that may see depth, a student that learns from it, and adaptation.

    teacher   colour ── frozen encoder ──skips───────┐
              depth ─── depth encoder ── z_t ───── decoder ── rep_t ── head ── log depth
                                          ▲ L_emb               ▲ L_repr          ▲ pseudo-labels
                                          r1                    r2
    student   colour ── encoder ──────── z_s ───── decoder ── rep_s ── head ── log depth
                           └────────skips────────────┘

Both are a `DepthNetwork`. Morera's (2020) symbols are:

    z_t, z_s        `Outputs.embedding`          r1, L_emb    the hint `embedding`
    rep_t, rep_s    `Outputs.representation`     r2, L_repr   the hint `representation`
    L_depth         the loss `log_rmse`          L_grad       the loss `sobel`

Read `teacher` (how it trains), `base` (how it starts from a published model), `targets` (what it
says of a picture), `labels` (how that is kept for training), `student` (its loss) and `adapt` (a
new encoder for an old decoder).
"""
