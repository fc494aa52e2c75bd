def laid_out(name, result, args):
    return result
