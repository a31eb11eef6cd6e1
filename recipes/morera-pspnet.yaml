# Morera (2020): the PSPNet baseline.
extends: morera-unet
model:
  encoder_options: {output_stride: 16}
  decoder: pspnet
  widths: [256]
