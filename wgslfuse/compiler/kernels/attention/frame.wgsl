// A key that a query must not see scores HIDDEN. No peak is below FLOOR, so it weighs exactly 0.
const HIDDEN = -0x1.fffffep+127f;
const FLOOR = -0x1.fffffep+126f;
// A key weighs exp2((score - peak) * GAIN).
const GAIN = {{gain}};

// Where this thread works.
var<private> batch: u32;
var<private> part: u32;
var<private> row_tile: u32;
var<private> thread: u32;

fn keys_seen(row: u32) -> u32 {
#if causal
    return min(max(row / {{heads}} + {{key_count}} + 1u, {{queries}}) - {{queries}}, {{key_count}});
#else
    return {{key_count}};
#endif
}
