description: HuggingFaceTB/SmolLM2-135M-Instruct, with its matrices in 4 bits. Takes t tokens after `past` earlier ones, and gives the next.
dims: {vocab: 49152, d: 576, f: 1536, heads: 9, kv: 3, hd: 64, layers: 30, limit: 2048}
inputs:
  ids: {shape: [t], dtype: i32, range: [0, vocab]}
dynamic: {t: [1, 512], past: [0, limit - 1]}
sizes:
  tiny: {t: 3, past: 5, vocab: 96, d: 64, f: 96, heads: 4, kv: 2, hd: 16, layers: 2, limit: 512}
  decode: {t: 1, past: 256}
  prefill: {t: 256, past: 0}
weights:
  table: {shape: [vocab, d], dtype: q8, from: model.embed_tokens.weight}
  gain: {shape: [d], from: model.norm.weight}
functions:
  by_head(x):
    - permute(reshape(x, [t, -1, hd]), [1, 0, 2])
  rope(x, angle):
    - a, b = chunk(x, 2, -1)
    - concat([a * cos(angle) - b * sin(angle), b * cos(angle) + a * sin(angle)], -1)
ops:
  - angle = arange(past, past + t)[:, None] * 100000 ** (-arange(0, hd, 2) / hd)
  - x = table[ids]
  - repeat: layers
    index: i
    from: model.layers.{i}.
    weights:
      gain1: {shape: [d], from: input_layernorm.weight}
      q_w: {shape: [heads * hd, d], dtype: q4, from: self_attn.q_proj.weight}
      k_w: {shape: [kv * hd, d], dtype: q4, from: self_attn.k_proj.weight}
      v_w: {shape: [kv * hd, d], dtype: q4, from: self_attn.v_proj.weight}
      out_w: {shape: [d, heads * hd], dtype: q4, from: self_attn.o_proj.weight}
      gain2: {shape: [d], from: post_attention_layernorm.weight}
      gate_w: {shape: [f, d], dtype: q4, from: mlp.gate_proj.weight}
      up_w: {shape: [f, d], dtype: q4, from: mlp.up_proj.weight}
      down_w: {shape: [d, f], dtype: q4, from: mlp.down_proj.weight}
    state:
      keys: [kv, limit, hd]
      values: [kv, limit, hd]
    ops:
      - h = rms_norm(x, gain1, eps=1e-5)
      - keys[:, past:past + t] = rope(by_head(linear(h, k_w)), angle)
      - values[:, past:past + t] = by_head(linear(h, v_w))
      - attention(rope(by_head(linear(h, q_w)), angle), keys[:, :past + t], values[:, :past + t], causal=true)
      - x = x + linear(reshape(permute(_, [1, 0, 2]), [t, -1]), out_w)
      - h = rms_norm(x, gain2, eps=1e-5)
      - x = x + linear(silu(linear(h, gate_w)) * linear(h, up_w), down_w)
  - logits = linear(rms_norm(x[-1], gain, eps=1e-5), table)
  - next = argmax(logits)
temporaries: {x: f32}
outputs: {next: i32, logits: f32}
