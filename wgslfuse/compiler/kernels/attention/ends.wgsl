{{operands}}

// From the dot products of a row with the keys from `key` on.
fn scored(dots: {{scores_type}}, any_row: u32, key: u32) -> {{scores_type}} {
#if has_steps
    let row = min(any_row, {{row_count}} - 1u);
#endif
    {{steps}}
}

// Of one word of a row, once its keys are all summed.
fn finish(row: u32, word: u32, sums: {{sums_type}}, peak: f32, total: f32) {
    if (row >= {{row_count}} || word >= {{result_words}}u) {
        return;
    }
    {{finish}}
}
