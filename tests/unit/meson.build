foreach name, uses : {
    'http_proxy': common,
    'archive_index': common,
    'manifest': common,
    'compression_choice': common,
    'observer': [observer, common],
    'path': common,
    'program': common,
    'shape': common,
    'signature': common,
    'storage': common,
    'text': common,
    'traits': common,
    'log_text': client,
    'limits': server,
    'scheduler': server,
    'shares': server,
    'url': server,
    'embed': worker,
    'filter': worker,
    'summary': worker,
}
    test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: uses), protocol: 'tap')
endforeach
