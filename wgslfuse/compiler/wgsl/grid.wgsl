#if folded
    let group = id.y * {{workgroups_across}} + id.x;
#else
    let group = id.x;
#endif
#if surplus
    if (group >= {{workgroups}}) {
        return;
    }
#endif
