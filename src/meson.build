cc = meson.get_compiler('c')
cython = find_program('cython')
openmp = dependency('openmp', required: get_option('openmp'))
libm = cc.find_library('m', required: false)

# A top-level package of its own, so that a checkout's cmf_core/ finds the installed kernels too.
package = '_cmf_kernels'
portable_modules = ['runtime', 'eigen', 'labels', 'draws', 'objects', 'checks', 'codes', 'counting']
vector_modules = ['events', 'sweeps', 'products', 'topk', 'pairs', 'terms', 'readout', 'boosting']
vector_modules += ['forest', 'screening', 'ranking', 'neighbours', 'listwise']

# MSVC has no vector types, so it gets one scalar path. clang-cl has them.
msvc = cc.get_id() == 'msvc'
path_flags = {'baseline': []}
if host_machine.cpu_family() == 'x86_64' and not msvc
  path_flags += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx512f', '-mavx512vl', '-mavx512dq', '-mavx512bw', '-mfma'],
  }
endif

paths = get_option('vector_paths')
if 'native' in paths and 'avx2' in path_flags
  if meson.is_cross_build() or not cc.has_argument('-march=native')
    paths += ['avx2', 'avx512']
  else
    paths += cc.get_define('__AVX512BW__', args: '-march=native') == '' ? 'avx2' : 'avx512'
  endif
endif

common_flags = []
if not msvc
  # Kernels are specialised by inlining them with constant arguments, so inlining is not optional.
  common_flags += '-DCYTHON_INLINE=inline __attribute__((always_inline))'
  foreach flag : ['-ffp-contract=fast', '-fno-math-errno', '-fno-trapping-math', '-fopenmp-simd']
    common_flags += (cc.get_id() == 'clang-cl' ? '/clang:' : '') + flag
  endforeach
  # Cython drops const from its temporaries, and writes helpers that it may not call.
  common_flags += cc.get_supported_arguments(
    '-Wno-discarded-qualifiers',
    '-Wno-incompatible-pointer-types-discards-qualifiers',
    '-Wno-unused-function',
  )
endif

# GCC fuses the passes over two nodes of a tree, and then fails to vectorise them.
tree_flags = cc.get_supported_arguments('-fno-loop-unroll-and-jam')

directives = [
  'boundscheck=@0@'.format(get_option('boundscheck').to_string('True', 'False')),
  'wraparound=False',
  'cdivision=True',
  'initializedcheck=False',
  'auto_pickle=False',
]

# Cython's own support code is most of a small module, so it is compiled once for all.
support = custom_target(output: 'support.c', command: [cython, '-3', '--generate-shared', '@OUTPUT@'])
py.extension_module('support', support, limited_api: '3.14', subdir: package, install: true)

foreach module : portable_modules + vector_modules
  source = custom_target(
    input: module + '.pyx',
    output: module + '.c',
    depfile: module + '.c.dep',
    command: [
      cython, '-3', '--depfile', '--shared', package + '.support', '-X', ','.join(directives),
      '@INPUT@', '-o', '@OUTPUT@',
    ],
  )

  builds = {}
  if module in portable_modules
    builds += {module: []}
  else
    foreach path, flags : path_flags
      if path in paths
        name = module + '_' + path
        builds += {name: flags + ['-DPyInit_@0@=PyInit_@1@'.format(module, name)]}
      endif
    endforeach
  endif

  foreach name, flags : builds
    py.extension_module(
      name,
      source,
      c_args: common_flags + flags + (module in ['forest', 'boosting'] ? tree_flags : []),
      dependencies: [openmp, libm],
      limited_api: '3.14',
      subdir: package,
      install: true,
    )
  endforeach
endforeach
