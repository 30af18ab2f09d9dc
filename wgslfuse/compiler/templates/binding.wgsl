#if !in_words
#if dtype == f32
#define item f32
#elif !packed
#define item f16
#elif access == read
#define item u32
#else
#define item atomic<u32>
#endif
#elif dtype == f32
#define item vec4f
#elif lanes == 4
#define item vec2u
#if !packed
#if access == read
#define item vec4h
#endif
#endif
#elif packed
#define item vec4u
#elif access == read
#define item Word
#else
#define item vec4u
#endif
@group(0) @binding({{slot}}) var<storage, {{access}}> {{name}}: array<{{item}}>; // {{label}}: {{dtype}}{{shape}}
