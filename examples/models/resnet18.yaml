description: timm/resnet18.a1_in1k. Normalised images to the logits of ImageNet's classes.
dims: {width: 64, side: 224, classes: 1000}
inputs:
  images: [batch, 3, side, side]
dynamic: {batch: [1, 32]}
sizes:
  tiny: {batch: 2, width: 4, side: 32, classes: 10}
  one: {batch: 1}
  many: {batch: 32}
weights:
  stem: {shape: [width, 3, 7, 7], from: conv1.weight}
  mean0: {shape: [width], from: bn1.running_mean}
  var0: {shape: [width], from: bn1.running_var}
  gain0: {shape: [width], from: bn1.weight}
  shift0: {shape: [width], from: bn1.bias}
  fc_w: {shape: [classes, 8 * width], from: fc.weight}
  fc_b: {shape: [classes], from: fc.bias}
functions:
  conv_norm(x, w, stride, padding, mean, var, gain, shift):
    - conv2d(x, w, stride=stride, padding=padding)
    - batch_norm: [mean, var, gain, shift]
ops:
  - x = max_pool2d(relu(conv_norm(images, stem, 2, 3, mean0, var0, gain0, shift0)), 3, 2, 1)
  - repeat: 8
    index: i  # Blocks 2, 4 and 6 halve the image and double the channels.
    from: layer{i // 2 + 1}.{i % 2}.
    weights:
      w1:
        shape: [width * 2 ** (i // 2), "width * 2 ** (maximum(i - 1, 0) // 2)", 3, 3]
        from: conv1.weight
      mean1: {shape: [width * 2 ** (i // 2)], from: bn1.running_mean}
      var1: {shape: [width * 2 ** (i // 2)], from: bn1.running_var}
      gain1: {shape: [width * 2 ** (i // 2)], from: bn1.weight}
      shift1: {shape: [width * 2 ** (i // 2)], from: bn1.bias}
      w2: {shape: [width * 2 ** (i // 2), width * 2 ** (i // 2), 3, 3], from: conv2.weight}
      mean2: {shape: [width * 2 ** (i // 2)], from: bn2.running_mean}
      var2: {shape: [width * 2 ** (i // 2)], from: bn2.running_var}
      gain2: {shape: [width * 2 ** (i // 2)], from: bn2.weight}
      shift2: {shape: [width * 2 ** (i // 2)], from: bn2.bias}
    ops:
      - halves = (i > 0) * (i % 2 == 0)
      - y = relu(conv_norm(x, w1, 1 + halves, 1, mean1, var1, gain1, shift1))
      - y = conv_norm(y, w2, 1, 1, mean2, var2, gain2, shift2)
      - repeat: halves  # Once, or not at all.
        from: downsample.
        weights:
          w3: {shape: [width * 2 ** (i // 2), width * 2 ** (i // 2 - 1), 1, 1], from: 0.weight}
          mean3: {shape: [width * 2 ** (i // 2)], from: 1.running_mean}
          var3: {shape: [width * 2 ** (i // 2)], from: 1.running_var}
          gain3: {shape: [width * 2 ** (i // 2)], from: 1.weight}
          shift3: {shape: [width * 2 ** (i // 2)], from: 1.bias}
        ops:
          - x = conv_norm(x, w3, 2, 0, mean3, var3, gain3, shift3)
      - x = relu(x + y)
  - logits = linear(mean(x, [2, 3]), fc_w, fc_b)
outputs: {logits: f32}
