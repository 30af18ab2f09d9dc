fn {{name}}_load(any_line: u32, any_word: u32) -> {{type}} {
    let line = min(any_line, {{last_line}});
    let word = min(any_word, {{last_word}}u);
    {{load}}
}
