package manifest

var ReadByItem = readByItem
